"""The league: each week every entrant scores every stock, and is judged by the returns that follow."""
