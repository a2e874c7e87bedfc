NAME 
OBJSENSE MAX
ROWS
 N  OBJ
 L  c0      
 L  c1      
 G  c2      
 L  c3      
 G  c4      
 L  c5      
COLUMNS
    MARKER    'MARKER'                 'INTORG'
    I0(2)     OBJ       3
    I0(2)     c0        2
    I0(2)     c3        1
    MARKER    'MARKER'                 'INTEND'
    C1(3)     OBJ       2
    C1(3)     c1        1
    C1(3)     c2        1
    C1(3)     c5        1
    C2(2)     OBJ       -1
    C2(2)     c1        -1
    C2(2)     c2        -1
    MARKER    'MARKER'                 'INTORG'
    I3(1)     OBJ       1
    I3(1)     c3        1
    I4(1)     OBJ       5
    I4(1)     c0        3
    I5(1)     OBJ       -2
    I5(1)     c4        1
    MARKER    'MARKER'                 'INTEND'
    C6(2)     c4        1
    C6(2)     c5        1
    MARKER    'MARKER'                 'INTORG'
    I7(0)     OBJ       0
    MARKER    'MARKER'                 'INTEND'
RHS
    RHS1      OBJ       -7
    RHS1      c0        14.5
    RHS1      c1        4
    RHS1      c2        -2.5
    RHS1      c3        1.5
    RHS1      c4        3
    RHS1      c5        1.25
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 LI BND1      I0(2)     0
 FR BND1      C1(3)   
 LO BND1      C2(2)     -5
 UP BND1      C2(2)     -1
 MI BND1      I3(1)   
 UP BND1      I3(1)     -2
 UP BND1      I4(1)     1
 LO BND1      I5(1)     -4
 UP BND1      I5(1)     9
 UP BND1      C6(2)     20
 UP BND1      I7(0)     1
ENDATA
