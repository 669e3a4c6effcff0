// Runs on a schedule, outside any plan. It frees the leases of plans that were stopped.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).sweep()
