package lockd

import java.security.MessageDigest

/** The steps of an observed plan. Whatever would have failed a step becomes a warning, and the plan goes on. */
class ObservedSteps {
    private static final String UNRECORDED = '0'
    private static final int TAG_DIGITS = 6

    private final Object odiRef
    private final File home
    private final Settings settings

    ObservedSteps(Object odiRef, File home, Settings settings) {
        this.odiRef = odiRef
        this.home = home
        this.settings = settings
    }

    String acquire() { attempt(UNRECORDED) { it.acquire() } }

    String appName() { 'lockd-' + acquire() }

    Properties variables() { attempt(new Properties()) { it.variables() } }

    void beginStep(String step) { attempt(null) { it.beginStep(step) } }

    void endStep(String step) {
        attempt(null) { it.recordEnd(step) }
        Steps.passFailureOn(odiRef)
    }

    void report(Map options) { attempt(null) { it.report(options) } }

    String complete() { attempt('') { it.complete() } }

    String fail(String reason) { attempt('') { it.fail(reason) } }

    /** The tag is made here, since a session must get the same one whether lockd answers or not. */
    String tag() {
        String owner = [settings.value('scope'), odiRef.getLoadPlanInstance('BATCH_GUID'), odiRef.getSession('SESS_NO')].join(' ')
        BigInteger hash = new BigInteger(1, MessageDigest.getInstance('SHA-256').digest(owner.getBytes('UTF-8')))
        // lockd's own tags start with a T.
        'X' + hash.toString(36).reverse().take(TAG_DIGITS).toUpperCase(Locale.ROOT)
    }

    /** A sweep is never only observed. It frees the names of guarded plans, so somebody must see it fail. */
    String sweep() { new Steps(odiRef, home, settings, false).sweep() }

    private Object attempt(Object otherwise, Closure step) {
        try {
            step(new Steps(odiRef, home, settings, true))
        } catch (Exception trouble) {
            Steps.tell(odiRef, "this plan is only observed, so it goes on: ${trouble.message ?: trouble}")
            otherwise
        }
    }
}
