* SCIP STATISTICS
*   Problem name     : model
*   Variables        : 18 (12 binary, 0 integer, 0 implicit integer, 6 continuous)
*   Constraints      : 3
NAME          model
OBJSENSE
  MIN
ROWS
 N  Obj 
 E  half0 
 E  half1 
 E  half2 
COLUMNS
    INTSTART  'MARKER'                            'INTORG'                           
    x0        Obj                              0  half2                           81 
    x0        half1                           28  half0                           47 
    x1        Obj                              0  half1                           82 
    x1        half2                           33  half0                           51 
    x2        half2                           45  half1                           26 
    x2        Obj                              0  half0                           75 
    x3        half1                           41  half2                           79 
    x3        half0                           95  Obj                              0 
    x4        half2                           13  Obj                              0 
    x4        half1                           64  half0                            4 
    x5        half2                           31  half1                           55 
    x5        Obj                              0  half0                           15 
    x6        half0                           82  half1                            9 
    x6        Obj                              0  half2                           13 
    x7        half0                           94  half2                           45 
    x7        half1                            3  Obj                              0 
    x8        half0                           25  half1                           86 
    x8        half2                           97  Obj                              0 
    x9        half2                           14  Obj                              0 
    x9        half0                           31  half1                           75 
    x10       half2                           38  Obj                              0 
    x10       half1                           83  half0                           87 
    x11       half0                           42  half1                           54 
    x11       half2                           40  Obj                              0 
    INTEND    'MARKER'                            'INTEND'                           
    over0     Obj                              1  half0                           -1 
    under0    Obj                              1  half0                            1 
    over1     Obj                              1  half1                           -1 
    under1    half1                            1  Obj                              1 
    over2     Obj                              1  half2                           -1 
    under2    Obj                              1  half2                            1 
RHS
    RHS       half0                          324  half1                          303 
    RHS       half2                          264 
BOUNDS
 BV Bound     x0                                 
 BV Bound     x1                                 
 BV Bound     x2                                 
 BV Bound     x3                                 
 BV Bound     x4                                 
 BV Bound     x5                                 
 BV Bound     x6                                 
 BV Bound     x7                                 
 BV Bound     x8                                 
 BV Bound     x9                                 
 BV Bound     x10                                
 BV Bound     x11                                
 PL Bound     over0                              
 PL Bound     under0                             
 PL Bound     over1                              
 PL Bound     under1                             
 PL Bound     over2                              
 PL Bound     under2                             
ENDATA