package lockd

/** Fails the ODI step, with a message for whoever reads the Operator log. */
class LockdException extends RuntimeException {
    /** The gateway's name for the error, such as FAILED_PRECONDITION, if it came from there. */
    final String code

    LockdException(String message, String code = null) {
        super('lockd: ' + message)
        this.code = code
    }
}
