\* Source Pyomo model name=unknown *\

max 
profit:
+7 ONE_VAR_CONSTANT
+3 v(a)
+2 v(b)
-1 v(c)
+1 v(d)
+5 v(e)
-2 v(f)

s.t.

c_u_c(r0)_:
+2 v(a)
+3 v(e)
<= 14.5

r_l_c(r1)_:
+1 v(b)
-1 v(c)
>= -2.5

r_u_c(r1)_:
+1 v(b)
-1 v(c)
<= 4

c_u_c(r2)_:
+1 v(a)
+1 v(d)
<= 1.5

c_l_c(r3)_:
+1 v(f)
+1 v(g)
>= 3

c_u_c(r4)_:
+1 v(b)
+1 v(g)
<= 1.25

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= v(a) <= +inf
   -inf <= v(b) <= +inf
   -5 <= v(c) <= -1
   -inf <= v(d) <= -2
   0 <= v(e) <= 1
   -4 <= v(f) <= 9
   0 <= v(g) <= 20
general
  v(a)
  v(d)
  v(e)
  v(f)
end
