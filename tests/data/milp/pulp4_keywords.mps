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
    max       RHS        2.000000000000e0
    max       BOUNDS     1.000000000000e0
    max       OBJ       -3.000000000000e0
    MARK      'MARKER'                 'INTEND'
    free      min        1.000000000000e0
    free      min_lo     1.000000000000e0
    free      MARKER     1.000000000000e0
    free      OBJ       -2.000000000000e0
    st        min       -1.000000000000e0
    st        min_lo    -1.000000000000e0
    st        OBJ        1.000000000000e0
    MARK      'MARKER'                 'INTORG'
    end       BOUNDS     1.000000000000e0
    end       OBJ       -1.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    bin       RHS        3.000000000000e0
    bin       OBJ       -5.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    gen       end        1.000000000000e0
    gen       OBJ        2.000000000000e0
    MARK      'MARKER'                 'INTEND'
    e1        end        1.000000000000e0
    e1        MARKER     1.000000000000e0
RHS
    RHS       RHS        1.450000000000e1
    RHS       min        4.000000000000e0
    RHS       min_lo    -2.500000000000e0
    RHS       BOUNDS     1.500000000000e0
    RHS       end        3.000000000000e0
    RHS       MARKER     1.250000000000e0
BOUNDS
 LO BND       max        0.000000000000e0
 FR BND       free    
 LO BND       st        -5.000000000000e0
 UP BND       st        -1.000000000000e0
 MI BND       end     
 UP BND       end       -2.000000000000e0
 BV BND       bin     
 LO BND       gen       -4.000000000000e0
 UP BND       gen        9.000000000000e0
 UP BND       e1         2.000000000000e1
ENDATA
