\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  3 max + 2 free - st + end + 5 bin - 2 gen + 0 bounds + 7 Constant
Subject To
 RHS: 2 max + 3 bin <= 14.5
 min: free - st <= 4
 min_lo: free - st >= -2.5
 BOUNDS: max + end <= 1.5
 end: gen + e1 >= 3
 MARKER: free + e1 <= 1.25
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 free free
 -5 <= st <= -1
 -infinity <= end <= -2
 bin <= 1
 -4 <= gen <= 9
 e1 <= 20
 bounds <= 1
 Constant = 1
Generals
 max end bin gen bounds
End
