\ SCIP STATISTICS
\   Problem name     : model
\   Variables        : 17 (11 binary, 0 integer, 0 implicit integer, 6 continuous)
\   Constraints      : 3
Minimize
 Obj: +1 over0 +1 under0 +1 over1 +1 under1 +1 over2 +1 under2
Subject to
 half0: +85 x0 +64 x1 +51 x2 +27 x3 +31 x4 +5 x5 +8 x6 +2 x7 +18 x8 +81 x9 +65 x10 -1 over0 +1 under0
  = +218
 half1: +91 x0 +50 x1 +61 x2 +97 x3 +73 x4 +63 x5 +54 x6 +56 x7 +93 x8 +28 x9 +81 x10 -1 over1 +1 under1
  = +373
 half2: +67 x0 +1 x1 +40 x2 +85 x3 +55 x4 +4 x5 +76 x6 +73 x7 +84 x8 +18 x9 +9 x10 -1 over2 +1 under2
  = +256
Bounds
 0 <= x0 <= 1
 0 <= x1 <= 1
 0 <= x2 <= 1
 0 <= x3 <= 1
 0 <= x4 <= 1
 0 <= x5 <= 1
 0 <= x6 <= 1
 0 <= x7 <= 1
 0 <= x8 <= 1
 0 <= x9 <= 1
 0 <= x10 <= 1
Binaries
 x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10
End
