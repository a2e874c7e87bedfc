NAME 
OBJSENSE MAX
ROWS
 N  OBJ
 L  $budget 
 L  cap[A-B]
 G  cap[A-B]_lo
 L  größe_max
 G  r.3     
 L  c(4)    
COLUMNS
    MARKER    'MARKER'                 'INTORG'
    x[1,2]    OBJ       3
    x[1,2]    $budget   2
    x[1,2]    größe_max  1
    MARKER    'MARKER'                 'INTEND'
    t[-1]     OBJ       2
    t[-1]     cap[A-B]  1
    t[-1]     cap[A-B]_lo  1
    t[-1]     c(4)      1
    y[2027-01-06]  OBJ       -1
    y[2027-01-06]  cap[A-B]  -1
    y[2027-01-06]  cap[A-B]_lo  -1
    MARKER    'MARKER'                 'INTORG'
    route_A-B  OBJ       1
    route_A-B  größe_max  1
    größe   OBJ       5
    größe   $budget   3
    $cost     OBJ       -2
    $cost     r.3       1
    MARKER    'MARKER'                 'INTEND'
    flow(a,b)  r.3       1
    flow(a,b)  c(4)      1
    MARKER    'MARKER'                 'INTORG'
    z[0][1]   OBJ       0
    MARKER    'MARKER'                 'INTEND'
RHS
    RHS1      OBJ       -7
    RHS1      $budget   14.5
    RHS1      cap[A-B]  4
    RHS1      cap[A-B]_lo  -2.5
    RHS1      größe_max  1.5
    RHS1      r.3       3
    RHS1      c(4)      1.25
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 LI BND1      x[1,2]    0
 FR BND1      t[-1]   
 LO BND1      y[2027-01-06]  -5
 UP BND1      y[2027-01-06]  -1
 MI BND1      route_A-B
 UP BND1      route_A-B  -2
 UP BND1      größe   1
 LO BND1      $cost     -4
 UP BND1      $cost     9
 UP BND1      flow(a,b)  20
 UP BND1      z[0][1]   1
ENDATA
