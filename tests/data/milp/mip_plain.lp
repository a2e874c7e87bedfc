\Problem name: 

Minimize
OBJROW: -3 a -2 b + c - d -5 e + 2 f
Subject To
r0:  2 a + 3 e <= 14.50000
r1:  b - c <= 4
r1_lo:  b - c >= -2.50000
r2:  a + d <= 1.50000
r3:  f + g >= 3
r4:  b + g <= 1.25000
Bounds
 b Free
 -5 <= c <= -1
d <= -2
 d Free
 0 <= e <= 1
 -4 <= f <= 9
 0 <= g <= 20
 0 <= unused <= 1
Integers
a d e f unused 
End
