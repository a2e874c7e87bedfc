*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  $budget
 L  cap_A_B_
 G  cap_A_B__lo
 L  größe_max
 G  r.3
 L  c(4)
COLUMNS
    MARK      'MARKER'                 'INTORG'
    $cost     r.3        1.000000000000e+00
    $cost     OBJ       -2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    flow(a,b)  r.3        1.000000000000e+00
    flow(a,b)  c(4)       1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    größe     $budget    3.000000000000e+00
    größe     OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    route_A_B  größe_max   1.000000000000e+00
    route_A_B  OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    t__1_     cap_A_B_   1.000000000000e+00
    t__1_     cap_A_B__lo   1.000000000000e+00
    t__1_     c(4)       1.000000000000e+00
    t__1_     OBJ        2.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    x_1,2_    $budget    2.000000000000e+00
    x_1,2_    größe_max   1.000000000000e+00
    x_1,2_    OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    y_2027_01_06_  cap_A_B_  -1.000000000000e+00
    y_2027_01_06_  cap_A_B__lo  -1.000000000000e+00
    y_2027_01_06_  OBJ       -1.000000000000e+00
RHS
    RHS       $budget    1.450000000000e+01
    RHS       cap_A_B_   4.000000000000e+00
    RHS       cap_A_B__lo  -2.500000000000e+00
    RHS       größe_max   1.500000000000e+00
    RHS       r.3        3.000000000000e+00
    RHS       c(4)       1.250000000000e+00
BOUNDS
 LO BND       $cost     -4.000000000000e+00
 UP BND       $cost      9.000000000000e+00
 UP BND       flow(a,b)   2.000000000000e+01
 BV BND       größe   
 MI BND       route_A_B
 UP BND       route_A_B  -2.000000000000e+00
 FR BND       t__1_   
 LO BND       x_1,2_     0.000000000000e+00
 LO BND       y_2027_01_06_  -5.000000000000e+00
 UP BND       y_2027_01_06_  -1.000000000000e+00
ENDATA
