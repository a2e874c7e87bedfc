\ File written by HiGHS .lp file handler
max
 obj: +3 a +2 b -1 c +1 d +5 e -2 f  +7
st
 r0: +2 a +3 e <= +14.5
 r1lo: +1 b -1 c >= -2.5
 r1up: +1 b -1 c <= +4
 r2: +1 a +1 d <= +1.5
 r3: +1 f +1 g >= +3
 r4: +1 b +1 g <= +1.25
bounds
 b free
 -5 <= c <= -1
 -inf <= d <= -2
 e <= 1
 -4 <= f <= 9
 g <= 20
 unused <= 1
bin
 e
 unused
gen
 a
 d
 f
semi
end
