NAME        
OBJSENSE
  MAX
ROWS
 N  Obj     
 L  RHS     
 L  min     
 L  BOUNDS  
 G  end     
 L  MARKER  
COLUMNS
    MARK0000  'MARKER'                 'INTORG'
    max       Obj       3
    max       RHS       2
    max       BOUNDS    1
    MARK0001  'MARKER'                 'INTEND'
    free      Obj       2
    free      min       1
    free      MARKER    1
    st        Obj       -1
    st        min       -1
    MARK0002  'MARKER'                 'INTORG'
    end       Obj       1
    end       BOUNDS    1
    bin       Obj       5
    bin       RHS       3
    gen       Obj       -2
    gen       end       1
    MARK0003  'MARKER'                 'INTEND'
    e1        end       1
    e1        MARKER    1
    MARK0004  'MARKER'                 'INTORG'
    bounds    Obj       0
    MARK0005  'MARKER'                 'INTEND'
RHS
    RHS_V     Obj       -7
    RHS_V     RHS       14.5
    RHS_V     min       4
    RHS_V     BOUNDS    1.5
    RHS_V     end       3
    RHS_V     MARKER    1.25
RANGES
    RANGE     min       6.5
BOUNDS
 LI BOUND     max       0
 FR BOUND     free    
 LO BOUND     st        -5
 UP BOUND     st        -1
 MI BOUND     end     
 UI BOUND     end       -2
 BV BOUND     bin     
 LI BOUND     gen       -4
 UI BOUND     gen       9
 UP BOUND     e1        20
 BV BOUND     bounds  
ENDATA
