// The exception step of LP_START. A refusal is already on record, and the holder is never touched.
// This ends a run that lockd granted or queued although LP_START did not hear of it.
def lockd = evaluate(new File(System.getProperty('lockd.home', '/opt/lockd/odi'), 'load.groovy'))
lockd(odiRef).fail('LP_START failed')
