\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  3 a + 2 b - c + d + 5 e - 2 f + 0 unused + 7 Constant
Subject To
 r0: 2 a + 3 e <= 14.5
 r1: b - c <= 4
 r1_lo: b - c >= -2.5
 r2: a + d <= 1.5
 r3: f + g >= 3
 r4: b + g <= 1.25
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 b free
 -5 <= c <= -1
 -infinity <= d <= -2
 e <= 1
 -4 <= f <= 9
 g <= 20
 unused <= 1
 Constant = 1
Generals
 a d e f unused
End
