\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  3 2nd + 2 1_2 - a+b + p/q + 5 k_1 - 2 x*y + 0 r^2 + 7 Constant
Subject To
 1: 2 2nd + 3 k_1 <= 14.5
 a_b: 1_2 - a+b <= 4
 a_b_lo: 1_2 - a+b >= -2.5
 *star: 2nd + p/q <= 1.5
 a>=b: x*y + u<w >= 3
 5%: 1_2 + u<w <= 1.25
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 1_2 free
 -5 <= a+b <= -1
 -infinity <= p/q <= -2
 k_1 <= 1
 -4 <= x*y <= 9
 u<w <= 20
 r^2 <= 1
 Constant = 1
Generals
 2nd p/q k_1 x*y r^2
End
