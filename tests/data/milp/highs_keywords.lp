\ File written by HiGHS .lp file handler
max
 obj: +3 max +2 free -1 st +1 end +5 bin -2 gen  +7
st
 RHS: +2 max +3 bin <= +14.5
 minlo: +1 free -1 st >= -2.5
 minup: +1 free -1 st <= +4
 BOUNDS: +1 max +1 end <= +1.5
 end: +1 gen +1 e1 >= +3
 MARKER: +1 free +1 e1 <= +1.25
bounds
 free free
 -5 <= st <= -1
 -inf <= end <= -2
 bin <= 1
 -4 <= gen <= 9
 e1 <= 20
 bounds <= 1
bin
 bin
 bounds
gen
 max
 end
 gen
semi
end
