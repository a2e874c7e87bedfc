\* Source Pyomo model name=unknown *\

max 
profit:
+7 ONE_VAR_CONSTANT
+3 v(2nd)
+2 v(1_2)
-1 v(a_b)
+1 v(p_q)
+5 v(_k_1_)
-2 v(x_y)

s.t.

c_u_c(_1_)_:
+2 v(2nd)
+3 v(_k_1_)
<= 14.5

r_l_c(_a_b_)_:
+1 v(1_2)
-1 v(a_b)
>= -2.5

r_u_c(_a_b_)_:
+1 v(1_2)
-1 v(a_b)
<= 4

c_u_c(_star)_:
+1 v(2nd)
+1 v(p_q)
<= 1.5

c_l_c(a__b)_:
+1 v(x_y)
+1 v(u_w)
>= 3

c_u_c(5_)_:
+1 v(1_2)
+1 v(u_w)
<= 1.25

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= v(2nd) <= +inf
   -inf <= v(1_2) <= +inf
   -5 <= v(a_b) <= -1
   -inf <= v(p_q) <= -2
   0 <= v(_k_1_) <= 1
   -4 <= v(x_y) <= 9
   0 <= v(u_w) <= 20
general
  v(2nd)
  v(p_q)
  v(_k_1_)
  v(x_y)
end
