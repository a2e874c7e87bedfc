\* model *\
Maximize
OBJ: - 2 $cost + 5 größe + route_A-B + 2 t[-1] + 3 x[1,2] - y[2027-01-06]
Subject To
$budget: 3 größe + 2 x[1,2] <= 14.5
c(4): flow(a,b) + t[-1] <= 1.25
cap_A_B_: t[-1] - y[2027-01-06] <= 4
cap_A_B__lo: t[-1] - y[2027-01-06] >= -2.5
größe_max: route_A-B + x[1,2] <= 1.5
r.3: $cost + flow(a,b) >= 3
Bounds
 0 <= x[1,2]
 t[-1] free
 -5 <= y[2027-01-06] <= -1
 -inf <= route_A-B <= -2
 -4 <= $cost <= 9
 flow(a,b) <= 20
Generals
x[1,2]
route_A-B
$cost
Binaries
größe
End
