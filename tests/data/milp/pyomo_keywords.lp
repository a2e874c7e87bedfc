\* Source Pyomo model name=unknown *\

max 
profit:
+7 ONE_VAR_CONSTANT
+3 v(max)
+2 v(free)
-1 v(st)
+1 v(end)
+5 v(bin)
-2 v(gen)

s.t.

c_u_c(RHS)_:
+2 v(max)
+3 v(bin)
<= 14.5

r_l_c(min)_:
+1 v(free)
-1 v(st)
>= -2.5

r_u_c(min)_:
+1 v(free)
-1 v(st)
<= 4

c_u_c(BOUNDS)_:
+1 v(max)
+1 v(end)
<= 1.5

c_l_c(end)_:
+1 v(gen)
+1 v(e1)
>= 3

c_u_c(MARKER)_:
+1 v(free)
+1 v(e1)
<= 1.25

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= v(max) <= +inf
   -inf <= v(free) <= +inf
   -5 <= v(st) <= -1
   -inf <= v(end) <= -2
   0 <= v(bin) <= 1
   -4 <= v(gen) <= 9
   0 <= v(e1) <= 20
general
  v(max)
  v(end)
  v(bin)
  v(gen)
end
