\* model *\
Maximize
OBJ: - 2 $cost + 5 größe + route_A_B + 2 t__1_ + 3 x_1,2_ - y_2027_01_06_
Subject To
$budget: 3 größe + 2 x_1,2_ <= 14.5
c(4): flow(a,b) + t__1_ <= 1.25
cap_A_B_: t__1_ - y_2027_01_06_ <= 4
cap_A_B__lo: t__1_ - y_2027_01_06_ >= -2.5
größe_max: route_A_B + x_1,2_ <= 1.5
r.3: $cost + flow(a,b) >= 3
Bounds
 -4 <= $cost <= 9
 flow(a,b) <= 20
 -inf <= route_A_B <= -2
 t__1_ free
 0 <= x_1,2_
 -5 <= y_2027_01_06_ <= -1
Generals
$cost
route_A_B
x_1,2_
Binaries
größe
End
