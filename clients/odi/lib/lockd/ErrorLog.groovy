package lockd

import groovy.transform.CompileStatic
import java.nio.charset.Charset
import java.nio.file.Files

/** Reads error logs, as `lockctl report --error-log` does. */
@CompileStatic
class ErrorLog {
    private static final int KEPT_CHARACTERS = 72 * 1024
    private static final String GZIP = '1f8b08'
    private static final Map<String, String> MARKED = [efbbbf: 'UTF-8', fffe: 'UTF-16LE', feff: 'UTF-16BE']

    private final List<String> patterns = []
    private final boolean optional
    private final boolean noExcerpt
    private final String format
    private final Charset encoding
    private final LinePattern match
    private final StringBuilder excerpt = new StringBuilder()
    private String doubt = ''

    ErrorLog(Map options) {
        for (Object each : [options.errorLog].flatten()) {
            patterns.add(each.toString())
        }
        optional = options.logOptional as boolean
        // `lockctl run --no-excerpt` sets this for every report inside it.
        noExcerpt = options.noExcerpt || System.getenv('LOCKD_NO_EXCERPT')
        format = (options.logFormat ?: 'lines').toString().trim().toLowerCase(Locale.ROOT)
        if (!(format in ['lines', 'csv', 'sqlldr'])) {
            throw new LockdException('logFormat must be one of: lines, csv, sqlldr')
        }
        match = options.logMatch ? new LinePattern(options.logMatch.toString()) : (LinePattern) null
        if (match != null && format != 'lines') {
            throw new LockdException('logMatch works only with the logFormat lines, not ' + format)
        }
        encoding = charset((options.logEncoding ?: 'UTF-8').toString().trim())
    }

    /** The fields of a Report. A log that cannot be counted does not pass for a clean one. */
    Map<String, ?> read() {
        long errors = 0
        Set<File> seen = new HashSet<File>()
        for (String pattern : patterns) {
            File file = new File(pattern)
            try {
                for (File found : LogFiles.matching(pattern)) {
                    file = found
                    if (seen.add(file.getCanonicalFile())) {
                        errors += count(file)
                    }
                }
            } catch (FailedLoad error) {
                return [log_trouble: file.toString() + ' says that ' + error.getMessage()]
            } catch (IOException error) {
                return [log_trouble: 'cannot read the error log ' + file + ': ' + error.getMessage()]
            }
        }
        [errors: errors, error_log: noExcerpt ? '' : excerpt.toString(), log_doubt: doubt]
    }

    private static Charset charset(String name) {
        try {
            // To Java alone, cp949 is IBM's code page and not that of Windows.
            return Charset.forName(name.equalsIgnoreCase('cp949') ? 'MS949' : name)
        } catch (IllegalArgumentException ignored) {
            throw new LockdException("'" + name + "' is not an encoding, such as cp949 or utf-16le. " +
                'For MS1252 or WE8MSWIN1252, type cp1252')
        }
    }

    private long count(File file) {
        // Unlike !exists(), notExists is false for a folder that may not be read. That must not pass for a missing log.
        if (file.getName().contains('*') ? isMissingMatch(file) : Files.notExists(file.toPath())) {
            if (optional) {
                return 0
            }
            throw new IOException('No such file or directory')
        }
        // A pipe could block for ever.
        if (file.exists() && !file.isFile()) {
            throw new IOException('it is not a regular file')
        }
        InputStream bytes = new BufferedInputStream(new FileInputStream(file))
        try {
            return countText(file, new InputStreamReader(bytes, encodingOf(bytes)))
        } finally {
            bytes.close()
        }
    }

    /** Windows allows no * in a path, and Java would throw if asked about one. */
    private static boolean isMissingMatch(File glob) {
        File.separator == '/' ? Files.notExists(glob.toPath()) : true
    }

    /** A byte-order mark decides, and is skipped. */
    private Charset encodingOf(InputStream bytes) {
        byte[] start = new byte[3]
        bytes.mark(start.length)
        bytes.read(start)
        bytes.reset()
        if (start.encodeHex().toString() == GZIP) {
            throw new IOException(RejectCounter.BINARY)
        }
        for (String mark : MARKED.keySet()) {
            if (start.encodeHex().toString().startsWith(mark)) {
                bytes.skip(mark.decodeHex().length)
                return Charset.forName(MARKED.get(mark))
            }
        }
        encoding
    }

    private long countText(File file, Reader reader) {
        RejectCounter counter = new RejectCounter(format, match)
        StringBuilder start = new StringBuilder()
        char[] buffer = new char[KEPT_CHARACTERS]
        for (int size = reader.read(buffer); size > 0; size = reader.read(buffer)) {
            start.append(buffer, 0, Math.min(size, KEPT_CHARACTERS - start.length()))
            for (int index = 0; index < size; index++) {
                counter.add((int) buffer[index])
            }
        }
        String text = start.toString()
        long errors = counter.total(text)
        if (counter.isAllDiscarded()) {
            doubt = file.toString() + ' says that SQL*Loader discarded every record'
        }
        if (errors > 0) {
            excerpt.append(text.endsWith('\n') ? text : text + '\n')
            excerpt.setLength(Math.min(excerpt.length(), KEPT_CHARACTERS))
        }
        errors
    }
}
