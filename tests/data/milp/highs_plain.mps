NAME        
OBJSENSE
  MAX
ROWS
 N  Obj     
 L  r0      
 L  r1      
 L  r2      
 G  r3      
 L  r4      
COLUMNS
    MARK0000  'MARKER'                 'INTORG'
    a         Obj       3
    a         r0        2
    a         r2        1
    MARK0001  'MARKER'                 'INTEND'
    b         Obj       2
    b         r1        1
    b         r4        1
    c         Obj       -1
    c         r1        -1
    MARK0002  'MARKER'                 'INTORG'
    d         Obj       1
    d         r2        1
    e         Obj       5
    e         r0        3
    f         Obj       -2
    f         r3        1
    MARK0003  'MARKER'                 'INTEND'
    g         r3        1
    g         r4        1
    MARK0004  'MARKER'                 'INTORG'
    unused    Obj       0
    MARK0005  'MARKER'                 'INTEND'
RHS
    RHS_V     Obj       -7
    RHS_V     r0        14.5
    RHS_V     r1        4
    RHS_V     r2        1.5
    RHS_V     r3        3
    RHS_V     r4        1.25
RANGES
    RANGE     r1        6.5
BOUNDS
 LI BOUND     a         0
 FR BOUND     b       
 LO BOUND     c         -5
 UP BOUND     c         -1
 MI BOUND     d       
 UI BOUND     d         -2
 BV BOUND     e       
 LI BOUND     f         -4
 UI BOUND     f         9
 UP BOUND     g         20
 BV BOUND     unused  
ENDATA
