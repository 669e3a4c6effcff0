package lockd

/** The loader's own log says that the load failed, however few rows it rejected. */
class FailedLoad extends IOException {
    FailedLoad(String how) {
        super(how)
    }
}
