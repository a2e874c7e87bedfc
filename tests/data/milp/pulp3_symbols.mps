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
    1_2       a:b        1.000000000000e+00
    1_2       a:b_lo     1.000000000000e+00
    1_2       5%         1.000000000000e+00
    1_2       OBJ        2.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    2nd       1          2.000000000000e+00
    2nd       *star      1.000000000000e+00
    2nd       OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    a_b       a:b       -1.000000000000e+00
    a_b       a:b_lo    -1.000000000000e+00
    a_b       OBJ       -1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    k:1       1          3.000000000000e+00
    k:1       OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    p_q       *star      1.000000000000e+00
    p_q       OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    u<w       a>=b       1.000000000000e+00
    u<w       5%         1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    x*y       a>=b       1.000000000000e+00
    x*y       OBJ       -2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       1          1.450000000000e+01
    RHS       a:b        4.000000000000e+00
    RHS       a:b_lo    -2.500000000000e+00
    RHS       *star      1.500000000000e+00
    RHS       a>=b       3.000000000000e+00
    RHS       5%         1.250000000000e+00
BOUNDS
 FR BND       1_2     
 LO BND       2nd        0.000000000000e+00
 LO BND       a_b       -5.000000000000e+00
 UP BND       a_b       -1.000000000000e+00
 BV BND       k:1     
 MI BND       p_q     
 UP BND       p_q       -2.000000000000e+00
 UP BND       u<w        2.000000000000e+01
 LO BND       x*y       -4.000000000000e+00
 UP BND       x*y        9.000000000000e+00
ENDATA
