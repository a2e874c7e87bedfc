* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  profit
 L  c_u_c(r0)_
 G  r_l_c(r1)_
 L  r_u_c(r1)_
 L  c_u_c(r2)_
 G  c_l_c(r3)_
 L  c_u_c(r4)_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     v(a) profit 3
     v(a) c_u_c(r0)_ 2
     v(a) c_u_c(r2)_ 1
     v(b) profit 2
     v(b) r_l_c(r1)_ 1
     v(b) r_u_c(r1)_ 1
     v(b) c_u_c(r4)_ 1
     v(c) profit -1
     v(c) r_l_c(r1)_ -1
     v(c) r_u_c(r1)_ -1
     v(d) profit 1
     v(d) c_u_c(r2)_ 1
     v(e) profit 5
     v(e) c_u_c(r0)_ 3
     v(f) profit -2
     v(f) c_l_c(r3)_ 1
     v(g) c_l_c(r3)_ 1
     v(g) c_u_c(r4)_ 1
     ONE_VAR_CONSTANT profit 7
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_u_c(r0)_ 14.5
     RHS r_l_c(r1)_ -2.5
     RHS r_u_c(r1)_ 4
     RHS c_u_c(r2)_ 1.5
     RHS c_l_c(r3)_ 3
     RHS c_u_c(r4)_ 1.25
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 LI BOUND v(a) 0
 UI BOUND v(a) 10E20
 FR BOUND v(b)
 LO BOUND v(c) -5
 UP BOUND v(c) -1
 LI BOUND v(d) -10E20
 UI BOUND v(d) -2
 LI BOUND v(e) 0
 UI BOUND v(e) 1
 LI BOUND v(f) -4
 UI BOUND v(f) 9
 LO BOUND v(g) 0
 UP BOUND v(g) 20
ENDATA
