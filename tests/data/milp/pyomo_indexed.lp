\* Source Pyomo model name=unknown *\

max 
profit:
+7 ONE_VAR_CONSTANT
+3 v(_x(1_2)_)
+2 v(_t(_1)_)
-1 v(_y(2027_01_06)_)
+1 v(route_A_B)
+5 v(gr__e)
-2 v(_cost)

s.t.

c_u_c(_budget)_:
+2 v(_x(1_2)_)
+3 v(gr__e)
<= 14.5

r_l_c(_cap(A_B)_)_:
+1 v(_t(_1)_)
-1 v(_y(2027_01_06)_)
>= -2.5

r_u_c(_cap(A_B)_)_:
+1 v(_t(_1)_)
-1 v(_y(2027_01_06)_)
<= 4

c_u_c(gr__e_max)_:
+1 v(_x(1_2)_)
+1 v(route_A_B)
<= 1.5

c_l_c(_r_3_)_:
+1 v(_cost)
+1 v(_flow(a_b)_)
>= 3

c_u_c(_c(4)_)_:
+1 v(_t(_1)_)
+1 v(_flow(a_b)_)
<= 1.25

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= v(_x(1_2)_) <= +inf
   -inf <= v(_t(_1)_) <= +inf
   -5 <= v(_y(2027_01_06)_) <= -1
   -inf <= v(route_A_B) <= -2
   0 <= v(gr__e) <= 1
   -4 <= v(_cost) <= 9
   0 <= v(_flow(a_b)_) <= 20
general
  v(_x(1_2)_)
  v(route_A_B)
  v(gr__e)
  v(_cost)
end
