* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  profit
 L  c_u_c(BOUNDS)_
 L  c_u_c(MARKER)_
 L  c_u_c(RHS)_
 G  c_l_c(end)_
 G  r_l_c(min)_
 L  r_u_c(min)_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     v(bin) profit 5
     v(bin) c_u_c(RHS)_ 3
     v(e1) c_u_c(MARKER)_ 1
     v(e1) c_l_c(end)_ 1
     v(end) profit 1
     v(end) c_u_c(BOUNDS)_ 1
     v(free) profit 2
     v(free) c_u_c(MARKER)_ 1
     v(free) r_l_c(min)_ 1
     v(free) r_u_c(min)_ 1
     v(gen) profit -2
     v(gen) c_l_c(end)_ 1
     v(max) profit 3
     v(max) c_u_c(BOUNDS)_ 1
     v(max) c_u_c(RHS)_ 2
     v(st) profit -1
     v(st) r_l_c(min)_ -1
     v(st) r_u_c(min)_ -1
     ONE_VAR_CONSTANT profit 7
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_u_c(BOUNDS)_ 1.5
     RHS c_u_c(MARKER)_ 1.25
     RHS c_u_c(RHS)_ 14.5
     RHS c_l_c(end)_ 3
     RHS r_l_c(min)_ -2.5
     RHS r_u_c(min)_ 4
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 LI BOUND v(bin) 0
 UI BOUND v(bin) 1
 LO BOUND v(e1) 0
 UP BOUND v(e1) 20
 LI BOUND v(end) -10E20
 UI BOUND v(end) -2
 FR BOUND v(free)
 LI BOUND v(gen) -4
 UI BOUND v(gen) 9
 LI BOUND v(max) 0
 UI BOUND v(max) 10E20
 LO BOUND v(st) -5
 UP BOUND v(st) -1
ENDATA
