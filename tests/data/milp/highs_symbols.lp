\ File written by HiGHS .lp file handler
max
 obj: +3 c0 +2 c1 -1 c2 +1 c3 +5 c4 -2 c5  +7
st
 r0: +2 c0 +3 c4 <= +14.5
 r1lo: +1 c1 -1 c2 >= -2.5
 r1up: +1 c1 -1 c2 <= +4
 r2: +1 c0 +1 c3 <= +1.5
 r3: +1 c5 +1 c6 >= +3
 r4: +1 c1 +1 c6 <= +1.25
bounds
 c1 free
 -5 <= c2 <= -1
 -inf <= c3 <= -2
 c4 <= 1
 -4 <= c5 <= 9
 c6 <= 20
 c7 <= 1
bin
 c4
 c7
gen
 c0
 c3
 c5
semi
end
