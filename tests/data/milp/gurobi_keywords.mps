NAME 
OBJSENSE MAX
ROWS
 N  OBJ
 L  RHS     
 L  min     
 G  min_lo  
 L  BOUNDS  
 G  end     
 L  MARKER  
COLUMNS
    MARKER    'MARKER'                 'INTORG'
    max       OBJ       3
    max       RHS       2
    max       BOUNDS    1
    MARKER    'MARKER'                 'INTEND'
    free      OBJ       2
    free      min       1
    free      min_lo    1
    free      MARKER    1
    st        OBJ       -1
    st        min       -1
    st        min_lo    -1
    MARKER    'MARKER'                 'INTORG'
    end       OBJ       1
    end       BOUNDS    1
    bin       OBJ       5
    bin       RHS       3
    gen       OBJ       -2
    gen       end       1
    MARKER    'MARKER'                 'INTEND'
    e1        end       1
    e1        MARKER    1
    MARKER    'MARKER'                 'INTORG'
    bounds    OBJ       0
    MARKER    'MARKER'                 'INTEND'
RHS
    RHS1      OBJ       -7
    RHS1      RHS       14.5
    RHS1      min       4
    RHS1      min_lo    -2.5
    RHS1      BOUNDS    1.5
    RHS1      end       3
    RHS1      MARKER    1.25
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 LI BND1      max       0
 FR BND1      free    
 LO BND1      st        -5
 UP BND1      st        -1
 MI BND1      end     
 UP BND1      end       -2
 UP BND1      bin       1
 LO BND1      gen       -4
 UP BND1      gen       9
 UP BND1      e1        20
 UP BND1      bounds    1
ENDATA
