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
    x[1,2]    $budget    2.000000000000e0
    x[1,2]    größe_max   1.000000000000e0
    x[1,2]    OBJ       -3.000000000000e0
    MARK      'MARKER'                 'INTEND'
    t[-1]     cap_A_B_   1.000000000000e0
    t[-1]     cap_A_B__lo   1.000000000000e0
    t[-1]     c(4)       1.000000000000e0
    t[-1]     OBJ       -2.000000000000e0
    y[2027-01-06]  cap_A_B_  -1.000000000000e0
    y[2027-01-06]  cap_A_B__lo  -1.000000000000e0
    y[2027-01-06]  OBJ        1.000000000000e0
    MARK      'MARKER'                 'INTORG'
    route_A-B  größe_max   1.000000000000e0
    route_A-B  OBJ       -1.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    größe     $budget    3.000000000000e0
    größe     OBJ       -5.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    $cost     r.3        1.000000000000e0
    $cost     OBJ        2.000000000000e0
    MARK      'MARKER'                 'INTEND'
    flow(a,b)  r.3        1.000000000000e0
    flow(a,b)  c(4)       1.000000000000e0
RHS
    RHS       $budget    1.450000000000e1
    RHS       cap_A_B_   4.000000000000e0
    RHS       cap_A_B__lo  -2.500000000000e0
    RHS       größe_max   1.500000000000e0
    RHS       r.3        3.000000000000e0
    RHS       c(4)       1.250000000000e0
BOUNDS
 LO BND       x[1,2]     0.000000000000e0
 FR BND       t[-1]   
 LO BND       y[2027-01-06]  -5.000000000000e0
 UP BND       y[2027-01-06]  -1.000000000000e0
 MI BND       route_A-B
 UP BND       route_A-B  -2.000000000000e0
 BV BND       größe   
 LO BND       $cost     -4.000000000000e0
 UP BND       $cost      9.000000000000e0
 UP BND       flow(a,b)   2.000000000000e1
ENDATA
