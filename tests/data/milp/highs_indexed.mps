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
    c0        Obj       3
    c0        r0        2
    c0        r2        1
    MARK0001  'MARKER'                 'INTEND'
    c1        Obj       2
    c1        r1        1
    c1        r4        1
    c2        Obj       -1
    c2        r1        -1
    MARK0002  'MARKER'                 'INTORG'
    c3        Obj       1
    c3        r2        1
    c4        Obj       5
    c4        r0        3
    c5        Obj       -2
    c5        r3        1
    MARK0003  'MARKER'                 'INTEND'
    c6        r3        1
    c6        r4        1
    MARK0004  'MARKER'                 'INTORG'
    c7        Obj       0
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
 LI BOUND     c0        0
 FR BOUND     c1      
 LO BOUND     c2        -5
 UP BOUND     c2        -1
 MI BOUND     c3      
 UI BOUND     c3        -2
 BV BOUND     c4      
 LI BOUND     c5        -4
 UI BOUND     c5        9
 UP BOUND     c6        20
 BV BOUND     c7      
ENDATA
