\* model *\
Maximize
OBJ: 5 bin + end + 2 free - 2 gen + 3 max - st
Subject To
BOUNDS: end + max <= 1.5
MARKER: e1 + free <= 1.25
RHS: 3 bin + 2 max <= 14.5
end: e1 + gen >= 3
min: free - st <= 4
min_lo: free - st >= -2.5
Bounds
 e1 <= 20
 -inf <= end <= -2
 free free
 -4 <= gen <= 9
 0 <= max
 -5 <= st <= -1
Generals
end
gen
max
Binaries
bin
End
