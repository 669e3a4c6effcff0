package lockd

import groovy.transform.CompileStatic
import java.nio.file.DirectoryStream
import java.nio.file.Files
import java.nio.file.Path
import java.util.regex.Matcher

/** The files that an errorLog names. lockd_client/log_files.py has the same rules. */
@CompileStatic
class LogFiles {
    /** If nothing matches, this returns the pattern itself, so that the attempt to read it fails and says why. */
    static List<File> matching(String typed) {
        if (new File(typed).exists()) {
            return [new File(typed)]
        }
        String home = System.getenv('HOME') ?: System.getProperty('user.home')
        String pattern = typed.startsWith('~/') ? home + typed.substring(1) : typed
        new ArrayList<File>(new TreeSet<File>(expanded(pattern))) ?: [new File(pattern)]
    }

    private static List<File> expanded(String pattern) {
        Matcher choice = pattern =~ /(.*)\{([^{}]*,[^{}]*)\}(.*)/
        List<File> found = []
        if (choice.matches()) {
            for (String each : choice.group(2).split(',', -1)) {
                found.addAll(expanded(choice.group(1) + each + choice.group(3)))
            }
            return found
        }
        File file = new File(pattern)
        for (File match : matches(file.getName() == '**' ? new File(file, '*') : file)) {
            if (!match.isDirectory() || !pattern.tokenize('/' + File.separator).contains('**')) {
                found.add(match)
            }
        }
        found
    }

    private static List<File> matches(File pattern) {
        if (pattern.exists() || !(pattern.getPath() =~ /[*?\[]/).find()) {
            return pattern.exists() ? [pattern] : new ArrayList<File>()
        }
        List<File> found = []
        for (File folder : matches(pattern.getParentFile() ?: new File('.'))) {
            if (pattern.getName() == '**') {
                addFolders(folder, new HashSet<File>(), found)
            } else if (folder.isDirectory()) {
                found.addAll(entries(folder, pattern.getName()))
            }
        }
        found
    }

    /** Each is added once, since links can make a loop. */
    private static void addFolders(File top, Set<File> seen, List<File> found) {
        if (top.isDirectory() && seen.add(top.getCanonicalFile())) {
            found.add(top)
            for (File entry : entries(top, '*')) {
                addFolders(entry, seen, found)
            }
        }
    }

    private static List<File> entries(File folder, String glob) {
        List<File> found = []
        DirectoryStream<Path> listing = Files.newDirectoryStream(folder.toPath(), glob)
        for (Path entry : listing) {
            if (glob.startsWith('.') || !entry.toFile().getName().startsWith('.')) {
                found.add(entry.toFile())
            }
        }
        listing.close()
        found
    }
}
