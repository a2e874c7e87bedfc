* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  profit
 L  c_u_c(_budget)_
 L  c_u_c(_c(4)_)_
 G  r_l_c(_cap(A_B)_)_
 L  r_u_c(_cap(A_B)_)_
 L  c_u_c(gr__e_max)_
 G  c_l_c(_r_3_)_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     v(_cost) profit -2
     v(_cost) c_l_c(_r_3_)_ 1
     v(_flow(a_b)_) c_u_c(_c(4)_)_ 1
     v(_flow(a_b)_) c_l_c(_r_3_)_ 1
     v(gr__e) profit 5
     v(gr__e) c_u_c(_budget)_ 3
     v(route_A_B) profit 1
     v(route_A_B) c_u_c(gr__e_max)_ 1
     v(_t(_1)_) profit 2
     v(_t(_1)_) c_u_c(_c(4)_)_ 1
     v(_t(_1)_) r_l_c(_cap(A_B)_)_ 1
     v(_t(_1)_) r_u_c(_cap(A_B)_)_ 1
     v(_x(1_2)_) profit 3
     v(_x(1_2)_) c_u_c(_budget)_ 2
     v(_x(1_2)_) c_u_c(gr__e_max)_ 1
     v(_y(2027_01_06)_) profit -1
     v(_y(2027_01_06)_) r_l_c(_cap(A_B)_)_ -1
     v(_y(2027_01_06)_) r_u_c(_cap(A_B)_)_ -1
     ONE_VAR_CONSTANT profit 7
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_u_c(_budget)_ 14.5
     RHS c_u_c(_c(4)_)_ 1.25
     RHS r_l_c(_cap(A_B)_)_ -2.5
     RHS r_u_c(_cap(A_B)_)_ 4
     RHS c_u_c(gr__e_max)_ 1.5
     RHS c_l_c(_r_3_)_ 3
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 LI BOUND v(_cost) -4
 UI BOUND v(_cost) 9
 LO BOUND v(_flow(a_b)_) 0
 UP BOUND v(_flow(a_b)_) 20
 LI BOUND v(gr__e) 0
 UI BOUND v(gr__e) 1
 LI BOUND v(route_A_B) -10E20
 UI BOUND v(route_A_B) -2
 FR BOUND v(_t(_1)_)
 LI BOUND v(_x(1_2)_) 0
 UI BOUND v(_x(1_2)_) 10E20
 LO BOUND v(_y(2027_01_06)_) -5
 UP BOUND v(_y(2027_01_06)_) -1
ENDATA
