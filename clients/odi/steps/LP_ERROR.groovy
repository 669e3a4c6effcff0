// The exception step of the plan's root. After a refused start it changes nothing.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).fail('A step of the load plan failed')
