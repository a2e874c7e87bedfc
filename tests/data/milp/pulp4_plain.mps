*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  r0
 L  r1
 G  r1_lo
 L  r2
 G  r3
 L  r4
COLUMNS
    MARK      'MARKER'                 'INTORG'
    a         r0         2.000000000000e0
    a         r2         1.000000000000e0
    a         OBJ       -3.000000000000e0
    MARK      'MARKER'                 'INTEND'
    b         r1         1.000000000000e0
    b         r1_lo      1.000000000000e0
    b         r4         1.000000000000e0
    b         OBJ       -2.000000000000e0
    c         r1        -1.000000000000e0
    c         r1_lo     -1.000000000000e0
    c         OBJ        1.000000000000e0
    MARK      'MARKER'                 'INTORG'
    d         r2         1.000000000000e0
    d         OBJ       -1.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    e         r0         3.000000000000e0
    e         OBJ       -5.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    f         r3         1.000000000000e0
    f         OBJ        2.000000000000e0
    MARK      'MARKER'                 'INTEND'
    g         r3         1.000000000000e0
    g         r4         1.000000000000e0
RHS
    RHS       r0         1.450000000000e1
    RHS       r1         4.000000000000e0
    RHS       r1_lo     -2.500000000000e0
    RHS       r2         1.500000000000e0
    RHS       r3         3.000000000000e0
    RHS       r4         1.250000000000e0
BOUNDS
 LO BND       a          0.000000000000e0
 FR BND       b       
 LO BND       c         -5.000000000000e0
 UP BND       c         -1.000000000000e0
 MI BND       d       
 UP BND       d         -2.000000000000e0
 BV BND       e       
 LO BND       f         -4.000000000000e0
 UP BND       f          9.000000000000e0
 UP BND       g          2.000000000000e1
ENDATA
