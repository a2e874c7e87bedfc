*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  RHS
 L  min
 G  min_lo
 L  BOUNDS
 G  end
 L  MARKER
COLUMNS
    MARK      'MARKER'                 'INTORG'
    bin       RHS        3.000000000000e+00
    bin       OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    e1        end        1.000000000000e+00
    e1        MARKER     1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    end       BOUNDS     1.000000000000e+00
    end       OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    free      min        1.000000000000e+00
    free      min_lo     1.000000000000e+00
    free      MARKER     1.000000000000e+00
    free      OBJ        2.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    gen       end        1.000000000000e+00
    gen       OBJ       -2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    max       RHS        2.000000000000e+00
    max       BOUNDS     1.000000000000e+00
    max       OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    st        min       -1.000000000000e+00
    st        min_lo    -1.000000000000e+00
    st        OBJ       -1.000000000000e+00
RHS
    RHS       RHS        1.450000000000e+01
    RHS       min        4.000000000000e+00
    RHS       min_lo    -2.500000000000e+00
    RHS       BOUNDS     1.500000000000e+00
    RHS       end        3.000000000000e+00
    RHS       MARKER     1.250000000000e+00
BOUNDS
 BV BND       bin     
 UP BND       e1         2.000000000000e+01
 MI BND       end     
 UP BND       end       -2.000000000000e+00
 FR BND       free    
 LO BND       gen       -4.000000000000e+00
 UP BND       gen        9.000000000000e+00
 LO BND       max        0.000000000000e+00
 LO BND       st        -5.000000000000e+00
 UP BND       st        -1.000000000000e+00
ENDATA
