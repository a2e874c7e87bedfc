NAME 
OBJSENSE MAX
ROWS
 N  OBJ
 E  R0      
 L  GC0     
 L  quadratic
COLUMNS
    v[0,-1]   OBJ       1
    v[0,-1]   R0        1
    v[1,-1]   OBJ       1
    v[2,-1]   OBJ       1
    v[2,-1]   R0        1
    v[2,-1]   GC0       1
    v[3,-1]   OBJ       1
    MARKER    'MARKER'                 'INTORG'
    switch    OBJ       8
    MARKER    'MARKER'                 'INTEND'
    batch     OBJ       -1
    RgR0      R0        1
RHS
    RHS1      R0        100
    RHS1      quadratic  20
    RHS1      GC0       3
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 UP BND1      v[0,-1]   10
 UP BND1      v[1,-1]   10
 UP BND1      v[2,-1]   10
 UP BND1      v[3,-1]   10
 BV BND1      switch  
 LO BND1      batch     2
 SC BND1      batch     5
 UP BND1      RgR0      99
SOS
 S1 s0
    v[0,-1]      1
    v[1,-1]      2
QCMATRIX   quadratic
    v[3,-1]   v[3,-1]   1
    v[3,-1]   switch    0.5
    switch    v[3,-1]   0.5
INDICATORS
 IF GC0       switch    1
ENDATA
