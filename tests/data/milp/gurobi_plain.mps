NAME 
OBJSENSE MAX
ROWS
 N  OBJ
 L  r0      
 L  r1      
 G  r1_lo   
 L  r2      
 G  r3      
 L  r4      
COLUMNS
    MARKER    'MARKER'                 'INTORG'
    a         OBJ       3
    a         r0        2
    a         r2        1
    MARKER    'MARKER'                 'INTEND'
    b         OBJ       2
    b         r1        1
    b         r1_lo     1
    b         r4        1
    c         OBJ       -1
    c         r1        -1
    c         r1_lo     -1
    MARKER    'MARKER'                 'INTORG'
    d         OBJ       1
    d         r2        1
    e         OBJ       5
    e         r0        3
    f         OBJ       -2
    f         r3        1
    MARKER    'MARKER'                 'INTEND'
    g         r3        1
    g         r4        1
    MARKER    'MARKER'                 'INTORG'
    unused    OBJ       0
    MARKER    'MARKER'                 'INTEND'
RHS
    RHS1      OBJ       -7
    RHS1      r0        14.5
    RHS1      r1        4
    RHS1      r1_lo     -2.5
    RHS1      r2        1.5
    RHS1      r3        3
    RHS1      r4        1.25
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 LI BND1      a         0
 FR BND1      b       
 LO BND1      c         -5
 UP BND1      c         -1
 MI BND1      d       
 UP BND1      d         -2
 UP BND1      e         1
 LO BND1      f         -4
 UP BND1      f         9
 UP BND1      g         20
 UP BND1      unused    1
ENDATA
