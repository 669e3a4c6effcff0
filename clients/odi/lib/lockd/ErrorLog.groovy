package lockd

import groovy.transform.CompileStatic

/** Counts the lines of an error log that are not blank, as `lockctl report --error-log` does. */
@CompileStatic
class ErrorLog {
    private static final int KEPT_BYTES = 64 * 1024
    // NUL is half of each UTF-16 character.
    private static final String BLANK = ' \t\u000B\f\u0000\u001A'
    private static final String BYTE_ORDER_MARK = '\\A(\u00EF\u00BB\u00BF|\u00FF\u00FE|\u00FE\u00FF)'

    /** The fields of a Report. A log that cannot be read does not pass for a clean one. */
    static Map<String, ?> read(File file, boolean optional) {
        // notExists is false where a folder's permissions hide the answer.
        if (optional && java.nio.file.Files.notExists(file.toPath())) {
            return [errors: 0]
        }
        BufferedReader reader = null
        try {
            // Latin-1 takes any bytes, so no encoding can fail the count.
            reader = file.newReader('ISO-8859-1')
            return count(reader)
        } catch (IOException error) {
            return [log_trouble: 'cannot read the error log ' + error.getMessage()]
        } finally {
            reader?.close()
        }
    }

    private static Map<String, ?> count(Reader reader) {
        char[] buffer = new char[KEPT_BYTES]
        String head = null
        long lines = 0
        boolean inLine = false
        for (int size = reader.read(buffer); size > 0; size = reader.read(buffer)) {
            String chunk = new String(buffer, 0, size)
            if (head == null) {
                chunk = chunk.replaceFirst(BYTE_ORDER_MARK, '')
                head = chunk
            }
            for (int index = 0; index < chunk.length(); index++) {
                int character = chunk.codePointAt(index)
                if ('\r\n'.indexOf(character) >= 0) {
                    inLine = false
                } else if (!inLine && BLANK.indexOf(character) < 0) {
                    inLine = true
                    lines++
                }
            }
        }
        String excerpt = lines ? new String(head.replace('\u0000', '').getBytes('ISO-8859-1'), 'UTF-8') : ''
        [errors: lines, error_log: excerpt]
    }
}
