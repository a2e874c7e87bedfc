\* model *\
Maximize
OBJ: 2 1_2 + 3 2nd - a+b + 5 k:1 + p/q - 2 x*y
Subject To
*star: 2nd + p/q <= 1.5
1: 2 2nd + 3 k:1 <= 14.5
5%: 1_2 + u<w <= 1.25
a:b: 1_2 - a+b <= 4
a:b_lo: 1_2 - a+b >= -2.5
a>=b: u<w + x*y >= 3
Bounds
 0 <= 2nd
 1_2 free
 -5 <= a+b <= -1
 -inf <= p/q <= -2
 -4 <= x*y <= 9
 u<w <= 20
Generals
2nd
p/q
x*y
Binaries
k:1
End
