*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  1
 L  a:b
 G  a:b_lo
 L  *star
 G  a>=b
 L  5%
COLUMNS
    MARK      'MARKER'                 'INTORG'
    2nd       1          2.000000000000e0
    2nd       *star      1.000000000000e0
    2nd       OBJ       -3.000000000000e0
    MARK      'MARKER'                 'INTEND'
    1_2       a:b        1.000000000000e0
    1_2       a:b_lo     1.000000000000e0
    1_2       5%         1.000000000000e0
    1_2       OBJ       -2.000000000000e0
    a+b       a:b       -1.000000000000e0
    a+b       a:b_lo    -1.000000000000e0
    a+b       OBJ        1.000000000000e0
    MARK      'MARKER'                 'INTORG'
    p/q       *star      1.000000000000e0
    p/q       OBJ       -1.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    k:1       1          3.000000000000e0
    k:1       OBJ       -5.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    x*y       a>=b       1.000000000000e0
    x*y       OBJ        2.000000000000e0
    MARK      'MARKER'                 'INTEND'
    u<w       a>=b       1.000000000000e0
    u<w       5%         1.000000000000e0
RHS
    RHS       1          1.450000000000e1
    RHS       a:b        4.000000000000e0
    RHS       a:b_lo    -2.500000000000e0
    RHS       *star      1.500000000000e0
    RHS       a>=b       3.000000000000e0
    RHS       5%         1.250000000000e0
BOUNDS
 LO BND       2nd        0.000000000000e0
 FR BND       1_2     
 LO BND       a+b       -5.000000000000e0
 UP BND       a+b       -1.000000000000e0
 MI BND       p/q     
 UP BND       p/q       -2.000000000000e0
 BV BND       k:1     
 LO BND       x*y       -4.000000000000e0
 UP BND       x*y        9.000000000000e0
 UP BND       u<w        2.000000000000e1
ENDATA
