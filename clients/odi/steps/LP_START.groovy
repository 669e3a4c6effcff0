// The plan's first step. It takes the lease and records the plan's variables, or fails.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).acquire()
