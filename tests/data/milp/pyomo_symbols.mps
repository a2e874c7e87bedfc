* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  profit
 L  c_u_c(_star)_
 L  c_u_c(_1_)_
 L  c_u_c(5_)_
 G  r_l_c(_a_b_)_
 L  r_u_c(_a_b_)_
 G  c_l_c(a__b)_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     v(1_2) profit 2
     v(1_2) c_u_c(5_)_ 1
     v(1_2) r_l_c(_a_b_)_ 1
     v(1_2) r_u_c(_a_b_)_ 1
     v(2nd) profit 3
     v(2nd) c_u_c(_star)_ 1
     v(2nd) c_u_c(_1_)_ 2
     v(a_b) profit -1
     v(a_b) r_l_c(_a_b_)_ -1
     v(a_b) r_u_c(_a_b_)_ -1
     v(_k_1_) profit 5
     v(_k_1_) c_u_c(_1_)_ 3
     v(p_q) profit 1
     v(p_q) c_u_c(_star)_ 1
     v(u_w) c_u_c(5_)_ 1
     v(u_w) c_l_c(a__b)_ 1
     v(x_y) profit -2
     v(x_y) c_l_c(a__b)_ 1
     ONE_VAR_CONSTANT profit 7
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_u_c(_star)_ 1.5
     RHS c_u_c(_1_)_ 14.5
     RHS c_u_c(5_)_ 1.25
     RHS r_l_c(_a_b_)_ -2.5
     RHS r_u_c(_a_b_)_ 4
     RHS c_l_c(a__b)_ 3
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 FR BOUND v(1_2)
 LI BOUND v(2nd) 0
 UI BOUND v(2nd) 10E20
 LO BOUND v(a_b) -5
 UP BOUND v(a_b) -1
 LI BOUND v(_k_1_) 0
 UI BOUND v(_k_1_) 1
 LI BOUND v(p_q) -10E20
 UI BOUND v(p_q) -2
 LO BOUND v(u_w) 0
 UP BOUND v(u_w) 20
 LI BOUND v(x_y) -4
 UI BOUND v(x_y) 9
ENDATA
