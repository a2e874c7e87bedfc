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
    a         r0         2.000000000000e+00
    a         r2         1.000000000000e+00
    a         OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    b         r1         1.000000000000e+00
    b         r1_lo      1.000000000000e+00
    b         r4         1.000000000000e+00
    b         OBJ        2.000000000000e+00
    c         r1        -1.000000000000e+00
    c         r1_lo     -1.000000000000e+00
    c         OBJ       -1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    d         r2         1.000000000000e+00
    d         OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    e         r0         3.000000000000e+00
    e         OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    f         r3         1.000000000000e+00
    f         OBJ       -2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    g         r3         1.000000000000e+00
    g         r4         1.000000000000e+00
RHS
    RHS       r0         1.450000000000e+01
    RHS       r1         4.000000000000e+00
    RHS       r1_lo     -2.500000000000e+00
    RHS       r2         1.500000000000e+00
    RHS       r3         3.000000000000e+00
    RHS       r4         1.250000000000e+00
BOUNDS
 LO BND       a          0.000000000000e+00
 FR BND       b       
 LO BND       c         -5.000000000000e+00
 UP BND       c         -1.000000000000e+00
 MI BND       d       
 UP BND       d         -2.000000000000e+00
 BV BND       e       
 LO BND       f         -4.000000000000e+00
 UP BND       f          9.000000000000e+00
 UP BND       g          2.000000000000e+01
ENDATA
