"""A window that shows results as they come."""

from PIL import Image

from lookonce.errors import SettingError


class Window:
    """Escape, Q or closing it ends the run. A still image stays until any other key is pressed."""

    def __init__(self) -> None:
        try:
            import tkinter
        except ImportError:
            raise SettingError("--show needs tkinter, which this Python lacks") from None
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise SettingError(f"--show needs a display: {error}") from None
        self.is_open = True
        self._presses = tkinter.IntVar(self._root)
        self._label = tkinter.Label(self._root, borderwidth=0)
        self._label.pack()
        self._root.protocol("WM_DELETE_WINDOW", lambda: self._press("Escape"))
        self._root.bind("<Key>", lambda event: self._press(event.keysym))

    def _press(self, key: str) -> None:
        self.is_open = self.is_open and key not in ("Escape", "q", "Q")
        self._presses.set(self._presses.get() + 1)

    def show(self, picture: Image.Image, title: str, wait: bool) -> None:
        from PIL import ImageTk

        picture.thumbnail((self._root.winfo_screenwidth(), self._root.winfo_screenheight() - 80))
        self._photo = ImageTk.PhotoImage(picture, master=self._root)  # Tk keeps no reference.
        self._label.configure(image=self._photo)
        self._root.title(title)
        self._root.update()
        if wait and self.is_open:
            self._root.wait_variable(self._presses)

    def close(self) -> None:
        self._root.destroy()
