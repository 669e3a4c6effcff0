// The first step of every scenario that writes, since a restart may skip LP_START.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).acquire()
