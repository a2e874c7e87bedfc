\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  3 x[1,2] + 2 t[-1] - y[2027-01-06] + route_A-B + 5 größe - 2 $cost
   + 0 z[0][1] + 7 Constant
Subject To
 $budget: 2 x[1,2] + 3 größe <= 14.5
 cap[A-B]: t[-1] - y[2027-01-06] <= 4
 cap[A-B]_lo: t[-1] - y[2027-01-06] >= -2.5
 größe_max: x[1,2] + route_A-B <= 1.5
 r.3: $cost + flow(a,b) >= 3
 c(4): t[-1] + flow(a,b) <= 1.25
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 t[-1] free
 -5 <= y[2027-01-06] <= -1
 -infinity <= route_A-B <= -2
 größe <= 1
 -4 <= $cost <= 9
 flow(a,b) <= 20
 z[0][1] <= 1
 Constant = 1
Generals
 x[1,2] route_A-B größe $cost z[0][1]
End
