// The plan's last step. It fails if the lease was lost on the way.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).complete()
