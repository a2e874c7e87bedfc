\* model *\
Maximize
OBJ: 3 a + 2 b - c + d + 5 e - 2 f
Subject To
r0: 2 a + 3 e <= 14.5
r1: b - c <= 4
r1_lo: b - c >= -2.5
r2: a + d <= 1.5
r3: f + g >= 3
r4: b + g <= 1.25
Bounds
 0 <= a
 b free
 -5 <= c <= -1
 -inf <= d <= -2
 -4 <= f <= 9
 g <= 20
Generals
a
d
f
Binaries
e
End
