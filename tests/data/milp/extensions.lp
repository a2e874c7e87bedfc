\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  v[0,-1] + v[1,-1] + v[2,-1] + v[3,-1] + 8 switch - batch
Subject To
 R0: v[0,-1] + v[2,-1] + RgR0 = 100
 quadratic: [ v[3,-1] ^2 + v[3,-1] * switch ] <= 20
 GC0: switch = 1 -> v[2,-1] <= 3
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 v[0,-1] <= 10
 v[1,-1] <= 10
 v[2,-1] <= 10
 v[3,-1] <= 10
 2 <= batch <= 5
 RgR0 <= 99
Binaries
 switch
Semi-continuous
 batch
SOS
 s0:  S1 :: v[0,-1]:1 v[1,-1]:2
End
