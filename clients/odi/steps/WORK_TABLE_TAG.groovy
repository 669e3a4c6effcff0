// Gives this session's tag for work-table names, such as T00001A. In a plan it also guards.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).tag()
