\Problem name: 

Minimize
obj: -3 x0 -2 x1 + x2 - x3 -5 x4 + 2 x5
Subject To
cons0:  2 x0 + 3 x4 <= 14.50000
cons1:  x1 - x2 <= 4
cons2:  x1 - x2 >= -2.50000
cons3:  x0 + x3 <= 1.50000
cons4:  x5 + x6 >= 3
cons5:  x1 + x6 <= 1.25000
Bounds
 x1 Free
 -5 <= x2 <= -1
x3 <= -2
 x3 Free
 0 <= x4 <= 1
 -4 <= x5 <= 9
 0 <= x6 <= 20
 0 <= x7 <= 1
Integers
x0 x3 x4 x5 x7 
End
